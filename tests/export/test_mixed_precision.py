"""An int8 export keeps in fp32 the matrices that do not survive quantization."""

import onnx
import pytest
import torch

from helpers.external_models import save_word_networks
from wlac.export.bundle_writer import write_bundle
from wlac.export.families import import_model
from wlac.export.mixed_precision import MAX_TRIALS, select_float_products
from wlac.runtime.bundle import Bundle, Precision
from wlac.text.languages import LanguagePair


@pytest.mark.parametrize("required", [{0}, {17, 18}, {5, 99}, set(range(0, 100, 3))])
def test_search_keeps_the_required_products(required):
    trials = []

    def is_accurate(float_products):
        trials.append(float_products)
        return required <= float_products

    selected = select_float_products([range(40), range(40, 100)], is_accurate)
    assert required <= selected and len(trials) <= MAX_TRIALS
    assert selected == required or len(required) > 2


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_matrix_with_an_outlier_stays_in_fp32(tmp_path, capsys):
    _, energy = save_word_networks(tmp_path / "model")
    # A unit that is never active: its huge weights set each column's scale, and change no output.
    layer = energy.transformer.decoder.layers[0]
    layer.linear1.bias[0] = -1e3
    layer.linear2.weight *= 8
    layer.linear2.weight[:, 0] = 1e4
    torch.save(energy.state_dict(), tmp_path / "model" / "energy.pt")
    checkpoint = import_model(str(tmp_path / "model"), LanguagePair("en", "zz"), None)

    write_bundle(checkpoint, tmp_path / "bundle", [Precision.INT8])

    assert "Kept 1 of 22 matrices in fp32" in capsys.readouterr().err
    bundle = Bundle(tmp_path / "bundle")
    assert {path.name for path in bundle.directory.glob("*-*")} == bundle.file_names
    graph = onnx.load_from_string(bundle.read_part("energy.reader.int8.onnx")).graph
    matrices = [weight for weight in graph.initializer if min(weight.dims, default=0) >= 32]
    float_shapes = [
        weight.dims
        for weight in matrices
        if weight.data_type == onnx.TensorProto.FLOAT
        and len(weight.dims) == 2
        and "position" not in weight.name
    ]
    assert float_shapes == [[48, 32]]
