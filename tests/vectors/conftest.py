import pytest


@pytest.fixture
def app(application, chroma):
    application.settings["store_rag_url"] = chroma.url
    return application
