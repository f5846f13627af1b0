"""Whether the ids of a user's table refer to existing entities, and what an edit or a build of a layer reports."""

import pyarrow as pa
import pytest

import onoma


def create_table(header, *rows):
    return pa.table(dict(zip(header.split(), zip(*rows, strict=True), strict=True)))


def get_entity(kb, entity):
    return kb.lookup.get_entities([entity])[entity]


def find_entities(kb, name):
    return [sense.entity for sense in kb.senses(name)]


PRODUCTS = create_table("id name", ("1", "Quillfeather Cloud"), ("2", "Tarnwick Gateway"))
ROOMS = create_table("id name", ("1", "Larkspur Room"), ("2", "Foxglove Room"))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    entities = create_table(
        "id name description",
        ("Australian Football League", "Australian Football League", "A sports league"),
        ("HP", "HP", "A computer maker"),
        ("Neptune", "Neptune", "A planet"),
        ("Manhattan", "Manhattan", "A borough"),
    )
    redirects = create_table("from to", ("AFL", "Australian Football League"), ("Manhattan Island", "Manhattan"))
    return onoma.build_kb([entities, redirects], tmp_path_factory.mktemp("base") / "kb")


@pytest.fixture(params=["add", "build"])
def create_layer(request, tmp_path, base):
    def create(table, **options):
        if request.param == "add":
            return onoma.add_to_kb(tmp_path / "kb", table, extends=base, **options)
        return onoma.build_kb(table, tmp_path / "kb", extends=base, **options)

    return create


@pytest.fixture
def read_messages(capsys, monkeypatch):
    monkeypatch.setenv("ONOMA_QUIET", "0")
    return lambda: capsys.readouterr().err


def test_own_ids_do_not_change_base_entities(create_layer, base):
    rows = ("AFL", "Aflac", "An insurer"), ("HP", "Helmerich", "A driller"), ("NVDA", "Nvidia", "A chip maker")
    kb = create_layer(create_table("id name description", *rows))
    assert [find_entities(kb, name) for _, name, _ in rows] == [["AFL"], ["local:HP"], ["NVDA"]]

    kb = onoma.add_to_kb(kb.path, create_table("id url", ("AFL", "https://a.example"), ("HP", "https://h.example")))
    own_entities = [get_entity(kb, entity) for entity in ("AFL", "local:HP")]
    assert [(sense.title, sense.url) for sense in own_entities] == [
        ("Aflac", "https://a.example"),
        ("Helmerich", "https://h.example"),
    ]
    kb = onoma.remove_from_kb(kb.path, "AFL")
    assert find_entities(kb, "Aflac") == []
    for entity in ("Australian Football League", "HP"):
        assert get_entity(kb, entity) == get_entity(base, entity)


def test_base_titles_get_names_and_keep_their_titles(create_layer):
    kb = create_layer(create_table("id name", ("Manhattan Island", "the city"), ("Neptune", "Big Blue"), ("z", "Zed")))
    assert [find_entities(kb, name) for name in ("the city", "Big Blue", "Zed")] == [["Manhattan"], ["Neptune"], ["z"]]
    assert get_entity(kb, "Neptune").title is None


def test_table_without_ids_creates_new_entities(create_layer):
    kb = create_layer(create_table("name description", ("Neptune", "A billing project")))
    kb = onoma.add_to_kb(kb.path, create_table("name url", ("Neptune", "https://n.example")))
    assert [(sense.entity, sense.description, sense.url) for sense in kb.senses("Neptune")] == [
        ("local:Neptune", "A billing project", "https://n.example"),
        ("Neptune", "A planet", None),
    ]


@pytest.mark.parametrize(("id_scheme", "expected"), [("own", "local:HP"), ("existing", "HP")])
def test_ambiguous_ids_require_a_scheme(create_layer, id_scheme, expected):
    table = create_table("id name", ("HP", "Helmerich"))
    with pytest.raises(onoma.InputError, match=r"`id_scheme='existing'`.*`id_scheme='own'`"):
        create_layer(table)
    assert find_entities(create_layer(table, id_scheme=id_scheme), "Helmerich") == [expected]


@pytest.mark.parametrize("is_layer", [True, False])
def test_row_numbers_in_use_are_rejected(tmp_path, base, is_layer):
    path = onoma.add_to_kb(tmp_path / "kb", PRODUCTS, extends=base if is_layer else None).path
    with pytest.raises(onoma.InputError, match=r"row numbers.*prefix.*`id_scheme='existing'`"):
        onoma.add_to_kb(path, ROOMS)
    assert find_entities(onoma.add_to_kb(path, PRODUCTS), "Larkspur Room") == []
    assert find_entities(onoma.add_to_kb(path, ROOMS, id_scheme="existing"), "Larkspur Room") == ["1"]


def test_build_rejects_tables_with_the_same_row_numbers(tmp_path):
    paths = [tmp_path / "products.csv", tmp_path / "rooms.csv"]
    for path, table in zip(paths, (PRODUCTS, ROOMS), strict=True):
        table.to_pandas().to_csv(path, index=False)
    with pytest.raises(onoma.InputError, match=r"rooms\.csv appear to be row numbers, and products\.csv"):
        onoma.build_kb(paths, tmp_path / "kb")


def test_update_keeps_the_title_and_reports_counts(tmp_path, base, read_messages):
    table = create_table("id name", ("n", "Project Neptune"), ("n", "Neptune"), ("t", "Tollgate"))
    onoma.add_to_kb(tmp_path / "kb", table, extends=base)
    assert "2 new, 0 changed, 0 unchanged" in read_messages()
    rows = ("n", "Project Neptune", "Due in Q4"), ("t", "Tollgate", None), ("s", "Skylight", None)
    kb = onoma.add_to_kb(tmp_path / "kb", create_table("id name description", *rows))
    assert "1 new, 1 changed, 1 unchanged" in read_messages()
    assert (get_entity(kb, "n").title, get_entity(kb, "n").description) == ("Project Neptune", "Due in Q4")


def test_build_over_a_layer_keeps_its_base(create_layer, read_messages):
    path = create_layer(PRODUCTS).path
    kb = onoma.build_kb(create_table("id name", ("z", "Zed")), path)
    assert "remains a layer" in read_messages()
    assert [find_entities(kb, name) for name in ("Zed", "Manhattan")] == [["z"], ["Manhattan"]]


def test_build_maps_columns(tmp_path, run_command):
    (tmp_path / "companies.csv").write_text("Symbol,Company\nAFL,Aflac\n")
    (tmp_path / "other.csv").write_text("id,name\nz,Zed\n")
    arguments = ["kb", "build", "companies.csv", "other.csv", "-o", "kb", "--column", "name=Company", "--column"]
    assert "'Ticker'. Correct --column" in run_command(*arguments, "id=Ticker", status=1).stderr
    run_command(*arguments, "id=Symbol")
    kb = onoma.KnowledgeBase(tmp_path / "kb")
    assert [find_entities(kb, name) for name in ("Aflac", "Zed")] == [["AFL"], ["z"]]


def test_large_layer_builds_its_patch_on_first_use(tmp_path, base):
    rows = [(f"sku-{number}", f"Widget {number} Mark") for number in range(15_000)]
    kb = onoma.add_to_kb(tmp_path / "kb", create_table("id name", *rows, ("HP", "Helmerich")), extends=base)
    assert not list(kb.path.glob("derived/patch-*"))
    assert [find_entities(kb, name)[0] for name in ("Widget 7 Mark", "Helmerich")] == ["sku-7", "local:HP"]


def test_same_as_replaces_the_id_of_a_base_entity(create_layer, base, link_entities):
    rows = ("NY-1", "the city", "Manhattan Island"), ("AFL", "footy", "Australian Football League"), ("HP", "HP", "HP")
    kb = create_layer(create_table("id name same_as", *rows, ("z", "Zed", None)))
    names = ("Manhattan", "the city", "Australian Football League", "HP", "Neptune", "Zed")
    assert [find_entities(kb, name) for name in names] == [["NY-1"], ["NY-1"], ["AFL"], ["HP"], ["Neptune"], ["z"]]
    sense = get_entity(kb, "NY-1")
    assert (sense.title, sense.description) == ("Manhattan", "A borough")
    assert get_entity(kb, "Manhattan Island") == sense
    assert link_entities("Zed is in Manhattan", kb=kb) == {"Zed": "z", "Manhattan": "NY-1"}
    (document,) = onoma.extract(["Zed is in Manhattan"], kb.path, threshold=0)
    assert [link.entity for link in document.links] == ["z", "NY-1"]
    assert find_entities(onoma.remove_from_kb(kb.path, "NY-1"), "Manhattan") == []
    assert find_entities(base, "Manhattan") == ["Manhattan"]


def test_same_as_applies_to_an_added_entity(create_layer):
    path = create_layer(create_table("id name", ("NY-1", "Manhattan"))).path
    kb = onoma.add_to_kb(path, create_table("id same_as", ("NY-1", "Manhattan")))
    assert find_entities(kb, "Manhattan") == ["NY-1"]
    with pytest.raises(onoma.InputError, match="'NY-1' and 'NY-2' both have"):
        onoma.add_to_kb(path, create_table("id same_as", ("NY-2", "Manhattan Island")))
    with pytest.raises(onoma.InputError, match="same_as is 'Atlantis'"):
        onoma.add_to_kb(path, create_table("id same_as", ("NY-2", "Atlantis")))
