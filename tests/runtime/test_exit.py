"""What the command line prints as its process ends."""


def test_a_run_that_trains_ends_with_no_report_of_leaks(lab):
    lab.spec([{"method": "ft", "steps": 1}], shots=[1])  # an optimiser imports Triton, where it is installed
    done = lab.shell("awe-spec", "run", "study.yaml", "--no-mlflow")
    assert "1 cells" in done.stderr and "leak" not in done.stderr
