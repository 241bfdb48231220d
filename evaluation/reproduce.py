"""Recomputes Tables 1 to 6 of "A graph-based image annotation framework" (Liu, Wang, Lu and Ma 2008) on Corel5k."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from ..features.encoders.regions import RegionEncoder
from ..mining.metrics import Quality
from ..mining.registry import make_method
from ..mining.settings import MiningSettings
from ..model.wordnet import with_wordnet
from ..store import files
from ..store.errors import InputError
from ..store.process import cores
from .in_memory import Trial, encode_rows, prepare_trial, read_data_set
from .original_blobs import original_cmrm

COLUMNS = ["Model", "P", "R", "F1", "N+", "Paper P", "Paper R", "Paper F1", "Paper N+"]
RECOMPUTED = "The paper's region features are lost, so these are recomputed from the photos. Figures are percentages."

MBRM = MiningSettings(method="mbrm", word_relation="none")
IIR = replace(MBRM, reinforce=True)
IIR_PROG = replace(IIR, progressive=True)
RELATIONS = {"WNC": "wordnet", "SC": "sc", "CCS": "ccs", "SC+CCS": "both"}
SYSTEMS = {
    "CMRM": MiningSettings(method="cmrm"),
    "CLM": MiningSettings(method="clm"),
    "CLP": MiningSettings(method="clp"),
    "CRM": MiningSettings(method="crm"),
    "IIR_CRM": MiningSettings(method="crm", reinforce=True),
    "CRM_Prog": MiningSettings(method="crm", progressive=True),
    "MBRM": MBRM,
    "MBRM_Prog": replace(MBRM, progressive=True),
    "IIR_MBRM": IIR,
    "IIR_MB+Prog": IIR_PROG,
    "IIR_MB+WWR": replace(IIR, word_relation="both"),
    "OurComb": replace(IIR_PROG, word_relation="both"),
    **{f"MBRM+{name}": replace(MBRM, word_relation=relation) for name, relation in RELATIONS.items()},
    **{f"IIR_MB+Prog+{name}": replace(IIR_PROG, word_relation=relation) for name, relation in RELATIONS.items()},
}

# Precision, recall, F1 and N+, to the digits that each table prints.
PUBLISHED = {
    "Table 1: image-to-image relation": {
        "CMRM": "9 10 9 66",
        "CRM": "16 19 17 107",
        "IIR_CRM": "20 23 21 118",
        "MBRM": "22 24 23 121",
        "IIR_MBRM": "23 25 24 122",
    },
    "Table 2: image-to-word relation": {
        "CRM": "16 19 17 107",
        "MBRM": "22 24 23 121",
        "CLP": "21 26 23 125",
        "IIR_CRM": "20 23 21 118",
        "IIR_MBRM": "23 26 24 122",
    },
    "Table 3: word-to-word relation, on MBRM": {
        "MBRM": "21.8 24.3 23.0 121",
        "MBRM+WNC": "20.8 22.1 21.9 117",
        "MBRM+SC": "21.5 26.5 23.7 126",
        "MBRM+CCS": "23.0 25.3 24.1 124",
        "MBRM+SC+CCS": "23.6 26.4 24.9 128",
    },
    "Table 4: word-to-word relation, on IIR_MB+Prog": {
        "IIR_MB+Prog": "22.3 26.9 24.4 130",
        "IIR_MB+Prog+WNC": "21.2 25.1 23.0 125",
        "IIR_MB+Prog+SC": "21.3 27.5 24.0 133",
        "IIR_MB+Prog+CCS": "22.9 27.3 24.9 132",
        "IIR_MB+Prog+SC+CCS": "23.2 28.1 25.4 136",
    },
    "Table 5: learning method": {
        "CMRM": "9 10 9 66",
        "CLM": "10 12 11 79",
        "CRM": "16 19 17 107",
        "CRM_Prog": "20 24 22 127",
        "MBRM": "22 24 23 121",
        "MBRM_Prog": "22 26 24 130",
    },
    "Table 6: partial combinations": {
        "MBRM": "21.8 24.3 23.0 121",
        "IIR_MBRM": "22.6 25.9 24.1 122",
        "IIR_MB+Prog": "22.3 26.9 24.4 130",
        "IIR_MB+WWR": "24.0 26.6 25.2 128",
        "OurComb": "23.2 28.1 25.4 136",
    },
}


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


def reproduce(corel_dir: str) -> list[Table]:
    folder, notes = files.absolute(corel_dir), [RECOMPUTED]
    data = read_data_set(folder)
    with threadpool_limits(1):
        check = _blob_check(folder)
        trial = prepare_trial(data, *(encode_rows(rows, RegionEncoder()) for rows in (data.reference, data.targets)))
        systems = list(dict.fromkeys(SYSTEMS.values()))
        try:
            trial = _with_wordnet(trial)
        except InputError as error:
            systems = [system for system in systems if system.word_relation != "wordnet"]
            notes.append(f"The WNC rows were not run: {error}.")
        with ThreadPoolExecutor(cores()) as pool:
            found = dict(zip(systems, pool.map(trial.quality, map(make_method, systems)), strict=True))
    tables = [
        Table(title, COLUMNS, [_row(name, found.get(SYSTEMS[name]), figures) for name, figures in rows.items()])
        for title, rows in PUBLISHED.items()
    ]
    return [replace(tables[0], note=" ".join(notes)), *tables[1:], check]


def _with_wordnet(trial: Trial) -> Trial:
    words = with_wordnet(trial.context.words, SYSTEMS["MBRM+WNC"])
    return replace(trial, context=replace(trial.context, words=words))


def _blob_check(folder: str) -> Table:
    train, test = (f"{folder}/blobs/Corel5k-{part}-sparse.arff" for part in ("train", "test"))
    quality = original_cmrm(train, test) if files.exists(train) else None
    note = "The blobs of Duygulu et al. (2002), as the paper used them." if quality else f"{train} does not exist."
    return Table("CMRM on the original blobs", COLUMNS, [_row("CMRM", quality, "9 10 9 66")], note)


def _row(name: str, quality: Quality | None, published: str) -> list[str]:
    if quality is None:
        return [name, *"----", *published.split()]
    rates = (f"{100 * rate:.1f}" for rate in (quality.precision, quality.recall, quality.f1))
    return [name, *rates, str(quality.n_plus), *published.split()]
