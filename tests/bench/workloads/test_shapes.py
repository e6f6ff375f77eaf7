import pytest

from gcrun import GCError, GCWarning
from gcrun.bench.workloads.shapes import GemmSpec, gemm_spec, gemm_specs
from gcrun.testing import load_dataset


@pytest.fixture
def read(tmp_path):
    def specs(text, **options):
        (tmp_path / "d.csv").write_text(text)
        return gemm_specs([], [str(tmp_path / "d.csv")], ["f32"], options)

    return specs


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "m,n,k,batch,transpose_a,transpose_b,dtype\n1,2,3,4,false,true,f16",
        "B;M;N;K;transA;transB;Type\n4;1;2;3;N;T;FP16",
        "M,N,K,Batch Size,Transpose A,Transpose B,Data Type\n1,2,3,4.0,no,Yes,half",
        "m,n,k,batch_count,a_t,b_t,dtype\n1,2,3,4,,1,torch.float16",
    ],
)
def test_columns_count_however_they_are_spelled(read, tmp_path, text):
    wanted = GemmSpec(1, 2, 3, batch=4, transpose_b=True, dtype="f16")
    assert read(text) == [wanted]
    assert gemm_spec(load_dataset(tmp_path / "d.csv")[0], {}) == wanted


def test_options_fill_only_the_blanks(read):
    found = read("m,n,k,batch,dtype\n1,2,3,,\n1,2,3,1,int8", batch=5)
    assert [(spec.batch, spec.dtype) for spec in found] == [(5, "f32"), (1, "s8")]


def test_what_has_no_effect_is_named(read):
    with pytest.warns(GCWarning, match="ignoring the columns lda, type"):
        assert read("m,n,k,lda,type\n1,2,3,8,conv") == [GemmSpec(1, 2, 3, dtype="f32")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k,transa\n1,2,3,maybe", "row 2: transa: 'maybe' is neither"),
        ("m,n,k,batch\n1,2,3,0", "row 2: batch"),
        ("m,n,k,dtype\n1,2,3,f64", "row 2: dtype"),
        ("m,n,k,batch,batches\n1,2,3,4,5", "they differ"),
    ],
)
def test_a_bad_value_is_named(read, text, message):
    with pytest.raises(GCError, match=message):
        read(text)
