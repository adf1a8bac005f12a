import ast

from tests.support import REPOSITORY, script

# Each part may import only from itself and from the parts after it.
LAYERS = [
    *("cli", "annotator", "api", "detection", "jobs", "training", "prediction", "evaluation", "runs", "data", "model"),
    *("regions", "text", "structures", "io", "crf", "errors", "__version__"),
]
OWNERS = {
    "hydra": ("cli", "runs"),
    "omegaconf": ("cli", "runs"),
    "pytorch_lightning": ("training",),
    "wandb": ("training",),
    "fastapi": ("annotator",),
}


def imports():
    for path in (REPOSITORY / "grounding").rglob("*.py"):
        part = path.relative_to(REPOSITORY / "grounding").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, [*node.module.split("."), alias.name]) for alias in node.names)


def test_imports_run_downward():
    for part, (package, *rest) in imports():
        if package == "grounding" and part != "__init__":
            assert LAYERS.index(rest[0]) >= LAYERS.index(part), f"{part} imports {rest[0]}"
            assert part != "crf" or rest[0] == "crf"
        assert part in OWNERS.get(package, [part]), f"{part} imports {package}"


def test_help_and_scoring_leave_the_heavy_libraries_alone(run, scenes):
    helped = [
        [name, "--help"]
        for name in ("train", "prepare", "evaluate", "score", "compare", "predict", "report", "demo", "cache")
    ]
    scored = ["score", str(run / "val_predictions.json"), "--root", str(scenes), "--split", "val"]
    result = script(
        "-c",
        "import contextlib, importlib, sys\n"
        f"for sys.argv in {[*helped, scored]}:\n"
        "    with contextlib.suppress(SystemExit): importlib.import_module('grounding.cli.' + sys.argv[0]).main()\n"
        "print(sorted({'transformers', 'pytorch_lightning', 'wandb', 'fastapi'} & sys.modules.keys()))",
    )
    assert "Results on val" in result.stdout and "per_phrase" in result.stdout, result.stderr
    assert result.stdout.splitlines()[-1] == "[]"


def test_grounding_a_sentence_loads_neither_detection_nor_the_page(run, scene):
    result = script(
        "-c",
        f"import sys, grounding.training.fitting; from grounding import Predictor\n"
        f"Predictor({str(run / 'checkpoints/best.ckpt')!r}).predict({str(scene)!r}, '[a circle] above [a square]')\n"
        "print([name for name in sys.modules if name.startswith(('grounding.detection', 'grounding.annotator'))])",
    )
    assert result.stdout == "[]\n", result.stderr


def test_a_sentence_from_the_command_line_waits_for_no_library_that_it_does_not_use(run, scene):
    arguments = ["predict", str(scene), "[a circle]", "--checkpoint", str(run / "checkpoints/best.ckpt")]
    result = script(
        "-c",
        f"import sys; from grounding.cli.predict import main; sys.argv = {arguments}; main()\n"
        "print({'inflect', 'pytorch_lightning', 'wandb', 'matplotlib', 'grounding.detection'} & sys.modules.keys())",
    )
    assert result.stdout.endswith("set()\n"), result.stderr
