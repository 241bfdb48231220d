"""Captions and tags in languages other than English."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import pictures, read, write_csv
from jobs import settings as options
from mining_job import lists

from tagmine.api import Tagger, open_searcher
from tagmine.cli.summary import summary
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.index.keywords import open_index
from tagmine.mining.vocabulary import translations
from tagmine.mining.vocabulary.phrases import caption_terms
from tagmine.mining.vocabulary.terms import count_terms
from tagmine.mining.vocabulary.words import Wishes, choose_vocabulary
from tagmine.model.reading import readable
from tagmine.pipelines.job import run
from tagmine.store.text.spelling import word_key


def choose(tags, **wishes):
    """The vocabulary of images that have one of these tags each."""
    terms = lists([[tag] for tag in tags.split(",")])
    return choose_vocabulary(count_terms(terms, np.arange(len(terms))), Wishes(**wishes), len(terms))


def keywords_of(vocabulary, tags):
    return [vocabulary.names[word] if word >= 0 else None for word in vocabulary.find(pa.array(tags.split(",")))]


@pytest.mark.parametrize(
    ("caption", "terms"),
    [
        ("Zwei schwarze Hunde springen in den Fluß.", "schwarz,Hunde,schwarze Hunde,springen,Fluß"),
        ("Junge Frau hat einen Hut", "jung,Frau,Junge Frau,Hut"),
        ("Der Junge läuft auf dem Weg weg", "Junge,läuft,Weg"),
        ("die katze liegt auf dem sofa", "katze,liegt,sofa"),
        ("Un chien noir en train de nager dans l’eau", "chien,noir,chien noir,nager,eau"),
        ("Le chat\nDer Strand\nla playa", "chat,Strand,playa"),
        ("Dos niñas corren por la playa con un perro", "niñas,corren,playa,perro"),
        ("一只猫和孩子们在床上", "猫,孩子,床"),
        ("兩隻狗在沙灘上", "狗,沙灘"),
        ("赤いTシャツの子供たちが自転車に乗っています", "赤い,Tシャツ,子供,自転車,乗る"),
        ("A cat on the bed\nEine Katze auf dem Bett\n猫が寝ている iPhone", "cat,bed,Katze,Bett,猫,寝る,iphone"),
        ("man, hat, die, car, pain, pie, war, son", "man,hat,die,car,pain,pie,war,son"),
        ("The La Paz Hat", "la,paz,la paz,hat,paz hat,la paz hat"),
    ],
)
def test_captions_give_words_without_their_grammar(caption, terms):
    assert [term.lower() for term in caption_terms(caption)] == terms.lower().split(",")
    assert {term for term in terms.split(",") if term.istitle() and " " not in term} <= set(caption_terms(caption))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.sampled_from([*"İßǅ猫がT々-'.\n 7\0\u0301ー𠮷", "der ", "Hund ", "l'", "eau ", "und "]), max_size=12)
)
def test_any_caption_gives_distinct_tidy_terms(parts):
    terms = caption_terms("".join(parts))
    assert len(set(terms)) == len(terms) and all(term and term == " ".join(term.split()) for term in terms)


@pytest.mark.parametrize(
    ("tags", "keywords"),
    [
        ("Hund,Hunde,Hunde,Haus,Häuser,Schraube,Schrauben", "Hund,Hund,Hund,Haus,Haus,Schraube,Schraube"),
        ("Boot,Boote,Hut,Hüte,Junge,Jungen,jung,der", "Boot,Boot,Hut,Hut,Junge,Junge,,"),
        ("hund,hunde,welle,wellen,berg,berge", "hund,hund,welle,welle,berg,berg"),
        ("Fluß,Fluß,FLUSS,Flüsse,roter Hut,rote Hüte,roter Hut", "Fluß,Fluß,Fluß,Fluß,roter Hut,roter Hut,roter Hut"),
        ("Strasse,Strassen,Fuss,Füsse,Tasse,Tassen", "Strasse,Strasse,Fuss,Fuss,Tasse,Tasse"),
        ("Cheval,chevaux,œil,yeux,journal,journaux,les", "cheval,cheval,œil,œil,journal,journal,"),
        ("pez,peces,flor,flores,niña,niñas,niño,niños", "pez,pez,flor,flor,niña,niña,niño,niño"),
        ("ネコ,猫,猫,止まる,止まる,停まる", "猫,猫,猫,止まる,止まる,止まる"),
        ("飞盘,飛盤,飛盤,东京,東京,东京", "飛盤,飛盤,飛盤,东京,东京,东京"),
        ("Hund,Hunde,Kind,Kinder,die,hat,hats,car,pain,pie", "Hund,Hund,Kind,Kind,die,hat,hat,car,pain,pie"),
        ("Katze,Boot,Boote,Hut,Hüte,trees,cloud,river", "Katze,Boot,Boot,Hut,Hut,trees,cloud,river"),
        ("Katze,Boot,Hut,Trees,Cloud,River", "Katze,boot,hut,trees,cloud,river"),
        ("chien,chiens,cheval,pain,bread,pie,main,hand,cats", "chien,chien,cheval,pain,bread,pie,main,hand,cats"),
        ("Dog,dog,DOG,Dog,Paris,Café,Julie,İstanbul,istanbul", "dog,dog,dog,dog,paris,café,julie,istanbul,istanbul"),
        ("long_hair,long_hair,long hair,#sunset,#sunset,sunset", "long hair,long hair,long hair,sunset,sunset,sunset"),
    ],
)
def test_tags_fold_in_their_language_and_keep_their_spelling(tags, keywords):
    assert keywords_of(choose(tags), tags) == [keyword or None for keyword in keywords.split(",")]


def test_a_word_means_what_it_does_in_the_collections_language():
    german, english = choose("Boot,Hut,Katze,Pferd,Stiefel,schwarzer Hund"), choose("boot,hut,cat,horse")
    meanings = dict(zip(german.names, german.meanings, strict=True))
    assert {"Boot": "boat", "Hut": "hat", "Stiefel": "boot", "schwarzer Hund": "black dog"}.items() < meanings.items()
    assert keywords_of(german, "boot,Booten,boat") == ["Boot"] * 3
    assert english.meanings == english.names


def test_inflections_that_no_image_has_are_aliases():
    vocabulary = choose("Baum,Haus,Apfel,Schraube,Museum,Ofen,cheval,oiseau,camión,pez,rojo")
    found = keywords_of(vocabulary, "Bäumen,Häuser,Äpfel,Schrauben,Museen,Öfen,chevaux,oiseaux,camiones,peces,rojas")
    assert ",".join(found) == "Baum,Haus,Apfel,Schraube,Museum,Ofen,cheval,oiseau,camión,pez,rojo"


def test_listed_and_dropped_words_take_their_inflections():
    vocabulary = choose("Hunde,Katzen,Pferde,Schrauben", listed=["Hund", "Schraube"], drop=["Katze"])
    assert keywords_of(vocabulary, "Hunde,Schrauben,Katzen") == ["Hund", "Schraube", None]


@pytest.mark.parametrize(
    ("tags", "is_english"),
    [
        ("sea,sky,dog,münchen,españa,paris,blackandwhite,street,night,n0144,tree", True),
        ("sea,sky,dog,Katze,Pferd", False),
        ("кошка,море,sky", False),
        ("spiaggia,montagna,ragazza,sky", False),
    ],
)
def test_a_collection_is_english_despite_some_names(tags, is_english):
    assert choose(tags).is_english == is_english


@pytest.mark.parametrize("language", translations.LANGUAGES)
def test_each_translation_names_one_everyday_word(language):
    pairs = [(word_key(name), entry) for entry, own in translations.names(language).items() for name in own]
    assert len(pairs) > 450 and all(entry for _, entry in pairs)
    assert [key for key, entry in pairs if translations.find(key, language) not in (entry, None)] == []


def test_only_a_multilingual_tower_is_asked_about_other_scripts():
    names = ["café", "кошка", "东京"]
    found = [readable(EncoderSettings(name), names, np.arange(3)).tolist() for name in ("siglip", "siglip2", "dinov2")]
    assert found == [[0], [0, 1, 2], []]


def test_german_tags_from_the_list_to_a_query(tmp_path):
    names = {"red": ["Hund", "Hunde"], "green": ["Fluß"], "blue": ["Katze", "KATZE", "Katze"], "yellow": ["Schraube"]}
    rows = pictures(tmp_path, 48)
    for number, row in enumerate(rows):
        row["tags"] = (own := names[row["tags"]])[number // 4 % len(own)]
    snapshot = run(write_csv(tmp_path / "list.csv", rows), out=(out := tmp_path / "out"), settings=options())
    index = open_index(out)
    assert sorted(index.keywords()["keyword"].to_pylist()) == ["Fluß", "Hund", "Katze", "Schraube"]
    typed = ("Hunde", "hunden", "FLUSS", "Flüsse", "schrauben")
    assert list(map(index.keyword, typed)) == ["Hund", "Hund", "Fluß", "Fluß", "Schraube"]
    assert len(index.search("Hunde")) == 12
    published = {tag for tags in read(out, "images")["tags"].to_pylist() for tag in tags}
    assert published == {"hund", "hunde", "fluß", "katze", "schraube"}
    assert Tagger.load(out).tag([tmp_path / rows[0]["path"]])["keyword"].to_pylist() == ["Hund"]
    assert snapshot.manifest["vocabulary"]["languages"] == ["de"]
    assert "--encoder siglip2" in summary(snapshot.manifest, str(out))


@pytest.mark.slow
def test_siglip2_finds_pictures_for_text_in_other_scripts(tmp_path):
    rows = pictures(tmp_path, 12)
    run(write_csv(tmp_path / "list.csv", rows), out=tmp_path / "out", settings=options(encoder="siglip2"))
    searcher, colours = open_searcher(tmp_path / "out"), {row["id"]: row["tags"] for row in rows}
    for text, colour in (("一张蓝色的图片", "blue"), ("красный цвет", "red"), ("緑色の壁", "green")):
        found = searcher.text(text, top=3)
        assert ([colours[name] for name in found.images["image_id"].to_pylist()], found.note) == ([colour] * 3, None)
