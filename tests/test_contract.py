"""scikit-learn's estimator contract, and the shape of the package."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import estimator_checks, estimator_html_repr

import skunc

ESTIMATORS = [
    skunc.EnsembleRegressor(),
    skunc.EnsembleClassifier(),
    skunc.NeuralRegressor(),
    skunc.NeuralClassifier(),
    skunc.TreesRegressor(),
    skunc.TreesClassifier(),
    skunc.TreesRegressor("random"),
    skunc.TreesClassifier("random"),
    skunc.MCDropoutRegressor(),
    skunc.MCDropoutClassifier(),
    skunc.EnsembleRegressor(Ridge()),
    skunc.EnsembleClassifier(LogisticRegression()),
    skunc.EnsembleRegressor(DecisionTreeRegressor()),
    skunc.EnsembleClassifier(DecisionTreeClassifier()),
]
# scikit-learn runs the weight checks only where sample_weight is a named argument.
FURTHER_CHECKS = [
    estimator_checks.check_dataframe_column_names_consistency,
    estimator_checks.check_sample_weights_pandas_series,
    estimator_checks.check_sample_weights_not_an_array,
    estimator_checks.check_sample_weights_list,
    estimator_checks.check_sample_weights_shape,
    estimator_checks.check_sample_weights_not_overwritten,
    estimator_checks.check_all_zero_sample_weights_error,
]
PACKAGES = ["_types", "_saved", "_maths", "_parallel", "_data", "_models"]
PACKAGES += ["_calibration", "_ensemble", "_questions", "metrics", "plot"]


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(estimator)
    assert {result["status"] for result in results} == {"passed"}
    for check in FURTHER_CHECKS:
        check(type(estimator).__name__, estimator)


def test_html_repr_before_and_after_fit(linear):
    model = skunc.EnsembleRegressor(Ridge())
    assert "Ridge" in estimator_html_repr(model)
    assert "Ridge" in estimator_html_repr(model.fit(*linear))


def test_imports_run_one_way():
    root, n_checked = Path(skunc.__file__).parent, 0
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        package = path.relative_to(root).with_suffix("").parts[0]
        if "migrations" in path.parts:  # They build the parts of all packages.
            continue
        for other in re.findall(r"from skunc\.(\w+)", path.read_text()):
            assert PACKAGES.index(other) <= PACKAGES.index(package), (path, other)
            n_checked += 1
        assert "from .." not in path.read_text()
    assert n_checked > 100


def test_extras_are_not_imported():
    code = (
        "import sys, skunc;"
        "skunc.MCDropoutRegressor().fit([[i] for i in range(9)], range(9));"
        "print({'torch', 'skorch', 'matplotlib', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
