import subprocess

SOURCE = """
def by_label(labels, batch_size):
    order = sorted(range(len(labels)), key=lambda index: labels[index])
    return [order[n : n + batch_size] for n in range(0, len(order) - batch_size + 1, batch_size)]
"""


def test_an_empty_epoch_does_not_hide_a_batch_that_lacks_a_group(tmp_path):
    (tmp_path / "own.py").write_text(SOURCE)
    terms = "ranks=one", "groups-per-batch=2", "balance=any", "strategy=any"
    flags = "--fix=batch_size=8", "--seed=1", "--cases=100", "--group=sim"
    command = ["rankcheck", "check", "stratified", "own.py:by_label", *flags]
    command += [f"--contract={term}" for term in terms]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "yields no batch at all" in said and "has only 1 group" in said, said
