import pytest

from astra.frontends.evals.scripted_model import act
from tests import images
from tests.workbench.setup.support import give_away
from tests.workbench.setup.test_real_projects import DJANGO, allowed  # noqa: F401

pytestmark = pytest.mark.slow

SETTINGS = """
from os import environ
SECRET_KEY = "for tests"
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql"}}
DATABASES["default"] |= {key: environ[f"DB_{key}"] for key in ("HOST", "NAME", "USER", "PASSWORD")}
"""
COMPOSE = """
services:
  web:
    build: .
    volumes: [".:/code"]
    environment: {DB_HOST: db, DB_NAME: shop, DB_USER: clerk, DB_PASSWORD: "${PASSWORD:-for-tests}"}
    depends_on: {db: {condition: service_healthy}}
  db:
    image: IMAGE
    volumes: ["data:/var/lib/postgresql/data"]
    environment: [POSTGRES_DB=shop, POSTGRES_USER=clerk, "POSTGRES_PASSWORD=${PASSWORD:-for-tests}"]
    healthcheck: {test: [CMD-SHELL, "pg_isready -U $$POSTGRES_USER"], interval: 10s}
volumes:
  data:
"""


def test_django_passes_against_the_postgresql_of_its_compose_file(astra, engine, image, allowed):  # noqa: F811
    with images.once():
        postgres = images.postgres(engine, image)
    astra.commit(DJANGO | {"settings.py": SETTINGS, "docker-compose.yml": COMPOSE.replace("IMAGE", postgres)})
    give_away(astra.workspace)

    test = act("python manage.py test && echo >>shop/models.py")
    run = astra.run(test, flags=["--compose", "--setup", "auto", *allowed], image=image)

    assert run.code == 0, run.err
    assert "<returncode>0" in run.seen(1)
    assert "Ran 1 test" in run.seen(1)
    assert astra.trajectory()["info"]["verification"]["state"] == "passed"
    assert not astra.containers(stopped=True)
