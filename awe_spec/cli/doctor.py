"""The command that checks this machine."""

import typer

import awe_spec
from awe_spec.cli.options import Device

commands = typer.Typer()


@commands.command()
def doctor(device: Device = "auto") -> None:
    """Check the devices, and each fast path against plain PyTorch. Exits 1 if something fails."""
    from tabulate import tabulate

    found = awe_spec.doctor(device=device)
    rows = [
        [name, "FAILS"]
        if check.problem
        else [
            name,
            "agrees",
            f"{check.difference:.0e}" if check.difference else "0",
            *(f"{1000 * seconds:.1f}" for seconds in (check.plain_seconds, check.fast_seconds)),
        ]
        for name, check in found.checks.items()
    ] + [[name, f"needs {lacking}"] for name, lacking in found.unavailable.items()]
    headers = [f"Fast path on {found.device}", "Outcome", "Difference", "Plain ms", "Fast ms"]
    padded = [row + [""] * (len(headers) - len(row)) for row in rows]
    print("```text")
    print(tabulate(found.machine.items(), tablefmt="plain", disable_numparse=True), end="\n\n")
    print(tabulate(padded, headers, disable_numparse=True))
    for problem in found.problems:
        print(f"\n{problem}")
    print("```")
    outcome = "Runs go on without what fails." if found.problems else "Nothing fails."
    print(f"{outcome} Paste the block above into any bug report.")
    raise typer.Exit(int(bool(found.problems)))
