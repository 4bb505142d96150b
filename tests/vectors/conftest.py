import pytest

from tests.support.library import EVENTS


@pytest.fixture
def app(application, chroma):
    application.settings["store_rag_url"] = chroma.url
    application.events_table = EVENTS
    return application
