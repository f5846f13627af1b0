import json
from xml.etree import ElementTree

import pytest
import requests
import spotlight


def reconcile(service, **queries):
    responses = requests.post(f"{service}/reconcile", {"queries": json.dumps(queries)}).json()
    assert responses == requests.get(f"{service}/reconcile", {"queries": json.dumps(queries)}).json()
    return {key: response["result"] for key, response in responses.items()}


def test_reconciliation_uses_properties_as_context(service):
    planet_context = [{"pid": "about", "v": ["a planet in orbit", {"id": "Sun", "name": "Sun"}]}]
    metal_context = [{"pid": "about", "v": "a toxic liquid metal in thermometers"}, {"pid": "number", "v": 80}]
    results = reconcile(
        service,
        sky={"query": "mercury", "properties": planet_context, "limit": 2},
        lab={"query": "mercury", "properties": metal_context, "type": "entity"},
        id={"query": "Mercury (planet)"},
        none={"query": "qqzzx"},
        blank={"properties": planet_context},
    )
    assert [results[key][0]["id"] for key in ("sky", "lab")] == ["Mercury (planet)", "Mercury (element)"]
    assert len(results["sky"]) == 2 and results["sky"][0]["score"] > results["sky"][1]["score"]
    assert results["id"][0]["match"] and results["none"] == results["blank"] == []
    assert "q.limit" in requests.post(f"{service}/reconcile", {"queries": '{"q": {"limit": 0}}'}).json()["detail"]


def test_the_manifest_leads_to_suggestions_and_previews(service):
    manifest = requests.get(f"{service}/reconcile").json()
    assert manifest["versions"] == ["0.2"] and {"name", "identifierSpace", "schemaSpace"} <= manifest.keys()
    address = "{service_url}{service_path}".format(**manifest["suggest"]["entity"])
    first, later = (requests.get(address, {"prefix": "museum of mod", "cursor": n}).json()["result"] for n in (0, 1))
    assert first[0]["id"] == "Museum of Modern Art" and later[0] == first[1]
    assert "<b>AT&amp;T</b>" in requests.get(manifest["preview"]["url"].replace("{{id}}", "AT%26T")).text


def test_spotlight_clients(service):
    address, text = f"{service}/rest/annotate", "😀 Barack Obama\x01 visited New York City."
    obama, city = spotlight.annotate(address, text, confidence=0.5)
    assert (obama["URI"], obama["offset"]) == ("http://dbpedia.org/resource/Barack_Obama", 3)
    assert city["surfaceForm"] == "New York City" and 0.5 <= city["similarityScore"] <= 1
    as_xml = requests.get(address, {"text": text, "confidence": 0.5}, headers={"Accept": "text/xml"})
    assert [resource.get("URI") for resource in ElementTree.fromstring(as_xml.content)[0]] == [
        obama["URI"],
        city["URI"],
    ]
    with pytest.raises(spotlight.SpotlightException, match="No Resources"):
        spotlight.annotate(address, text, support=10**9)
    with pytest.raises(requests.HTTPError, match="400"):
        spotlight.annotate(address, text, filters={"types": "DBpedia:Place"})
