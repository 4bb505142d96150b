import pytest
import sqlalchemy


@pytest.fixture(params=["psycopg2", "psycopg"])
def engine(request, world):
    engine = sqlalchemy.create_engine(world.dsn.replace("postgresql:", f"postgresql+{request.param}:"))
    yield engine
    engine.dispose()
