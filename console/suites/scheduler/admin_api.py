"""The admin's web forms. Its JSON API cannot set child jobs."""

from typing import Literal

import aiohttp
import msgspec

from console.base.errors import LabError
from console.base.redaction import SECRETS
from console.suites.scheduler.observations import SUCCESS
from probes.records import Record

Operation = Literal["start", "stop", "delete"]
REQUEST_SECONDS = 90


class XxlJob(Record):
    handler: Literal["record", "failThenSucceed", "runLong", "crash"]
    parameter: str = ""
    route: str = "FIRST"
    block: str = "SERIAL_EXECUTION"
    misfire: str = "DO_NOTHING"
    retries: int = 0
    timeout_seconds: int = 0
    children: tuple[int, ...] = ()
    every_seconds: int | None = None
    on_the_clock: bool = False
    """Fire at multiples of the period (CRON), not a period after the last fire (FIX_RATE)."""

    @property
    def schedule(self) -> tuple[str, str]:
        if self.every_seconds is None:
            return "NONE", ""
        if self.on_the_clock:
            return "CRON", f"0/{self.every_seconds} * * * * ?"
        return "FIX_RATE", str(self.every_seconds)


class _Reply(Record):
    code: int
    msg: str | None = None
    data: str | int | None = None


class AdminApi:
    """One login, which is kept in the database and so holds for every admin of the run."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.CookieJar(unsafe=True),  # Else it ignores cookies of an IP address.
            # A kept connection would be dead after an admin's restart.
            connector=aiohttp.TCPConnector(force_close=True),
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
        )

    async def close(self) -> None:
        await self._session.close()

    async def is_healthy(self, url: str) -> bool:
        """Whether the admin at `url` serves requests and reaches its database."""
        try:
            async with self._session.get(f"{url}actuator/health", allow_redirects=False) as reply:
                return reply.status == SUCCESS
        except (aiohttp.ClientError, TimeoutError):
            return False

    async def log_in(self, user: str, password: str) -> None:
        await self._post("/auth/doLogin", {"userName": user, "password": password})
        SECRETS.add(*(cookie.value for cookie in self._session.cookie_jar))

    async def add(self, group_id: int, name: str, job: XxlJob) -> int:
        schedule_type, schedule = job.schedule
        form = {
            "jobGroup": group_id,
            "name": name,
            "author": "labdeck",
            "scheduleType": schedule_type,
            "scheduleConf": schedule,
            "misfireStrategy": job.misfire,
            "executorRouteStrategy": job.route,
            "executorBlockStrategy": job.block,
            "glueType": "BEAN",
            "executorHandler": job.handler,
            "executorParam": job.parameter,
            "executorTimeout": job.timeout_seconds,
            "executorFailRetryCount": job.retries,
            "childJobId": ",".join(map(str, job.children)),
        }
        job_id = str((await self._post("/jobinfo/insert", form)).data)
        if not job_id.isdecimal():
            raise LabError(f"the admin answered /jobinfo/insert with {job_id!r}, not a job id")
        return int(job_id)

    async def trigger(self, job_id: int, parameter: str) -> None:
        form = {"id": job_id, "executorParam": parameter, "addressList": ""}
        await self._post("/jobinfo/trigger", form)

    async def operate(self, operation: Operation, job_id: int) -> None:
        await self._post(f"/jobinfo/{operation}", {"ids[]": job_id})

    async def _post(self, path: str, form: dict[str, object]) -> _Reply:
        try:
            request = self._session.post(self._url + path, data=form, allow_redirects=False)
            async with request as response:
                response.raise_for_status()
                reply = msgspec.json.decode(await response.read(), type=_Reply)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise LabError(f"the admin failed {path}: {str(error) or 'no answer'}") from error
        if reply.code != SUCCESS:
            raise LabError(f"the admin refused {path}: {reply.msg}")
        return reply
