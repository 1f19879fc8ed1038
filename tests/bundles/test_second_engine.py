from pathlib import Path

from tests.engines import started


def test_the_second_engine_is_apart_from_the_main_engine(engine, busybox_image, tmp_path):
    for name in ("hidden", "swapped", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
    with started([tmp_path / "hidden"], {tmp_path / "swapped": tmp_path / "other"}) as second:
        api = second.api
        assert api.images() == []
        settings = api.create_host_config(binds=[f"{tmp_path}:/seen"], network_mode="none")
        command = ["sh", "-c", "cd /seen; echo */*"]
        container = api.create_container(second.copy_image(busybox_image), command, host_config=settings)
        api.start(container)
        api.wait(container)
        assert api.logs(container) == b"other/other.txt swapped/other.txt\n"
        data = Path(api.info()["DockerRootDir"])
    assert not data.exists()
    assert engine.image(busybox_image)
