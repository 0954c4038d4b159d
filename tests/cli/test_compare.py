from tests.cli.command import PROGRAM, finish, start, write_payroll


def test_compare_agrees_in_range_and_names_the_line_that_overflows(tmp_path):
    scenario = write_payroll(tmp_path, program=PROGRAM.replace("pay.mean()", "(pay * pay).mean()"))
    narrow = ("--set", "ring=64")
    agreeing, parting = map(
        finish, [start("compare", scenario), start("compare", scenario, *narrow)]
    )
    assert agreeing.returncode == 0
    assert "agree on every line" in agreeing.stdout
    assert parting.returncode == 1
    assert "payroll.py:3: a value overflows" in parting.stdout
