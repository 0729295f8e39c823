"""Why a case failed: the clues that it left, and the sentence that they add up to."""
