import pytest


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("nowhere:Mine", "cannot be loaded: ModuleNotFoundError"),
        ("json:loads", "is no subclass of opsgym.Environment"),
        ("opsgym.envs.spatial:Spatial", "must have name = 'mine'"),
    ],
)
def test_a_faulty_entry_point_is_named_with_its_fault(cli, tmp_path, target, fault):
    (package := tmp_path / "mine-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[opsgym.environments]\nmine = {target}\n")
    said = " ".join(cli("audit", "mine", status=1, PYTHONPATH=tmp_path).stderr.split())
    assert f"{target}, installed as the environment 'mine', {fault}" in said
