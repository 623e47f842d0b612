"""A request's terms beside a project's, over HTTP."""

from helpers.processes import start_server
from helpers.projects import get_suggestions, upload_file

SOURCE = "Open the folder and delete the file."


def test_request_terms_act_beside_the_projects_and_are_not_stored(bundle):
    terms = [{"source": "file", "target": "Dokument"}, {"source": "½", "target": "Hälfte"}]
    with start_server(bundle.directory) as client:
        glossary = "en;de;status\nfolder;Ablage;\nfolder;Ordner;forbidden\nhalf;½;\n"
        assert upload_file(client, "terms", "glossary", glossary).status_code == 200

        def translate_source(**fields):
            return client.post("/continue", json={"source": SOURCE, **fields}).json()["text"]

        text = translate_source(project="terms", terms=terms)
        assert "die Ablage" in text and "das Dokument" in text
        assert "Dokument" not in translate_source(project="terms")
        assert "Ordner" in translate_source(terms=terms)
        suggestions = get_suggestions(
            client, "terms", "Use ½ of it.", "Nutzen Sie die H", terms=terms
        )
        assert suggestions[0] == ("Hälfte", "glossary")
