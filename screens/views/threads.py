"""A JVM's threads, grouped by stack."""

from collections.abc import Iterable

from msgspec.structs import replace

from console.evidence.causes.records import JvmThreads, ThreadGroup
from console.evidence.causes.threads import threads_as_lines
from probes.records import Session
from screens.lines import BLANK, Line, line
from screens.panes.text import Text
from screens.views.view import Subject, View, ViewContext

_TONES = {
    "heading": "bold",
    "deadlock": "bold bad",
    "problem": "warning",
    "session": "accent",
    "marked": "bold warning",
    "code": "faint",
    "library": "faint",
}


def thread_lines(jvms: Iterable[JvmThreads]) -> list[Line]:
    lines: list[Line] = []
    for jvm in jvms:
        lines += [line((text, _TONES.get(kind, ""))) for text, kind in threads_as_lines(jvm)]
        lines.append(BLANK)
    return lines[:-1]


def _first_of(session: Session | None, jvm: JvmThreads) -> JvmThreads:
    """The thread of the session that the operator came from leads."""

    def is_of_another(group: ThreadGroup) -> bool:
        own = [(it.session.server, it.session.id) for it in group.sessions]
        return not session or (session.server, session.id) not in own

    return replace(jvm, groups=tuple(sorted(jvm.groups, key=is_of_another)))


class ThreadsView(View):
    title = "threads"
    hints = ("back", "threads", "filter", "copy", "save")

    def __init__(
        self, context: ViewContext, subject: Subject, heading: str, jvms: Iterable[JvmThreads]
    ) -> None:
        super().__init__(context)
        self.about = subject
        text = Text(heading, indent=6)
        text.show(thread_lines(_first_of(subject.session, it) for it in jvms))
        self.panes = (text,)
