"""The command that checks an installation."""

from typing import Annotated

import typer

from memoryd.cli import output

TONES: dict[str, output.Tone] = {"ok": "green", "warning": "yellow", "problem": "red"}

commands = typer.Typer()


@commands.command()
def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    multilingual: Annotated[
        bool,
        typer.Option("--multilingual", help="Download a multilingual model and change to it."),
    ] = False,
) -> None:
    """Check the store, indexes, model, disk, permissions and agents, and say how to fix them.

    It repairs nothing, and works with or without a daemon. It exits 1 if there is a problem.
    """
    from memoryd.config.log import configure_command_logging
    from memoryd.doctor.checks import run_checks

    configure_command_logging()
    if multilingual:
        _use_multilingual_model()
        return
    findings = []
    for finding in run_checks():
        findings.append(finding)
        if not as_json:
            output.say(f"{finding.level:8}{finding.check}: {finding.detail}", TONES[finding.level])
            if finding.fix:
                output.say(f"{'':8}Fix: {finding.fix}")
    healthy = all(finding.level != "problem" for finding in findings)
    if as_json:
        output.say_json({"ok": healthy, "findings": [finding._asdict() for finding in findings]})
    raise typer.Exit(0 if healthy else 1)


def _use_multilingual_model() -> None:
    from memoryd.config.home import Home
    from memoryd.doctor import language

    language.use_model(Home.locate(), language.MULTILINGUAL_MODEL)
    output.say(f"embedding.model is now {language.MULTILINGUAL_MODEL}.")
    output.say("Restart the daemon. It embeds everything again, and keywords find it meanwhile.")
