from console.base.waiting import Tries, came_true


async def test_there_is_one_try_even_with_no_time():
    assert len(list(Tries(0, every=600))) == len([_ async for _ in Tries(0, every=600)]) == 1


async def test_it_tries_until_the_condition_holds_or_time_is_up():
    answers = iter([False, False, True])
    assert await came_true(lambda: next(answers), 600)
    assert not await came_true(lambda: False, 0.01)
