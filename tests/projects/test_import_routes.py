"""Import options, glossary export and the TMX round trip, through a server and the CLI."""

import pytest

from helpers.imports import ANNOTATED_UNITS, build_tmx, build_zip, describe_tmx_units
from helpers.processes import get_error_line, run_cli, start_server

GLOSSARY = "Nr;Foo;Bar;Status\n1;=Summe;=sum;\n2;Klappe;lid;veraltet\n3;Kappe;lid;legacy\n"
TERMS = [
    {"source": "=sum", "target": "=Summe", "forbidden": False},
    {"source": "lid", "target": "Klappe", "forbidden": True},
]


@pytest.fixture(scope="module")
def client(bundle, module_store):
    with start_server(bundle.directory, **module_store.environment) as client:
        yield client


def upload_content(client, path, name, content, **fields):
    return client.post(f"/projects/{path}", files={"file": (name, content)}, data=fields)


def test_ambiguous_glossary_is_imported_with_options_and_exported(client):
    response = upload_content(client, "terms/glossary", "a.csv", GLOSSARY)
    assert response.status_code == 422
    assert "2 'Foo', 3 'Bar'" in response.json()["error"]["message"]
    options = {"source_column": "Bar", "target_column": "B", "header_row": "1"}
    report = upload_content(client, "terms/glossary", "a.csv", GLOSSARY, **options).json()
    assert (report["reasons"], report["files"][0]["sample"]) == ({"unknown status": 1}, TERMS[0])
    assert client.get("/projects/terms/glossary").json() == {"terms": TERMS}
    for file_format in ("csv", "tbx"):
        exported = client.get("/projects/terms/glossary", params={"format": file_format})
        upload_content(client, f"{file_format}/glossary", f"a.{file_format}", exported.content)
        assert client.get(f"/projects/{file_format}/glossary").json() == {"terms": TERMS}
    response = client.get("/projects/terms/glossary", headers={"Accept": "text/csv"})
    assert '"\'=sum","\'=Summe"' in response.text
    assert client.get("/projects/terms/glossary?format=xls").status_code == 422
    assert client.get("/projects/missing/glossary").status_code == 404


@pytest.mark.parametrize("fields", [{"encoding": "hex"}, {"header_row": "-1"}, {"delimiter": ";;"}])
def test_invalid_option_is_refused(client, fields):
    response = upload_content(client, "terms/glossary", "a.csv", GLOSSARY, **fields)
    assert response.status_code == 422
    assert response.json()["error"]["message"].startswith(next(iter(fields)))


def test_tmx_round_trips_through_a_project(client):
    content = build_tmx(ANNOTATED_UNITS)
    response = upload_content(client, "first/memory", "a.zip", build_zip({"tm/a.tmx": content}))
    assert response.json()["files"][0]["target_langs"] == ["de", "de-AT", "de-CH"]
    exported = client.get("/projects/first/memory").text
    assert describe_tmx_units(exported) == describe_tmx_units(content)
    upload_content(client, "second/memory", "a.tmx", exported)
    assert client.get("/projects/second/memory").text == exported
    assert upload_content(client, "first/memory", "a.tmx", exported).json()["imported"] == 0


def test_cli_imports_a_directory_and_exports_the_glossary(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job/a.csv").write_text(GLOSSARY)
    common = ("--glossary", "--data-dir", tmp_path / "data")
    command = ("project", "import", "acme", tmp_path / "job", *common)
    assert "--source-column and --target-column" in get_error_line(run_cli(*command))
    output = run_cli(*command, "--source-column", "Bar", "--target-column", "Foo").stdout
    assert "target = 2 'Foo', source = 3 'Bar'" in output
    assert "'legacy' were skipped: list it in --allowed-statuses" in output
    run_cli("project", "export", "acme", "--out", tmp_path / "a.tbx", *common)
    assert "<term>=Summe</term>" in (tmp_path / "a.tbx").read_text()
