"""Every symbol that a document uses is introduced in it."""

import re
from dataclasses import replace
from functools import cache

import pytest

from whyloss import Model
from whyloss.codegen.documents.options import Options
from whyloss.codegen.documents.typesetting.blocks import Equations, Paragraph
from whyloss.codegen.documents.typesetting.escaping import GREEK
from whyloss.codegen.documents.typesetting.typeset import Math

LETTER = rf"\\(?:{'|'.join(GREEK)}|ell|varphi)(?![A-Za-z])|[A-Za-z]"
SYMBOL = re.compile(rf"(\\(?:bar|tilde|mathcal)\{{(?:{LETTER})\}}|\\mathbf\{{1\}}|{LETTER})|\\[A-Za-z]+")
WORDS = re.compile(r"\\(?:mathrm|text|mathtt|mathbb|begin|end)\{[^{}]*\}|\[2ex\]|\\,d")
RELATION = re.compile(r"=|<|>|\\(?:sim|in|ge|le|propto)\b")
UNIVERSAL = {r"\pi", "e", "P"}


def symbols(tex):
    return [found for found in SYMBOL.findall(WORDS.sub(" ", tex)) if found]


def subjects(tex):
    """The symbols that a formula is about: σ and τ in "σ, τ > 0", and f in "f(t) = ...", but none in "a + b"."""
    side = RELATION.split(tex)[0]
    while (shorter := re.sub(r"[_^](\{[^{}]*\}|\\?\w+)|(\\bigl)?[(\[][^()\[\]]*[)\]]", " ", side)) != side:
        side = shorter
    items = [symbols(item) for item in side.split(",")]
    return {symbol for item in items for symbol in item} if all(len(item) <= 1 for item in items) else set()


def undefined(document):
    """The symbols that no sentence names, no equation has on its left, and nothing binds as a sum does."""
    blocks = [block for section in document.sections for block in section.blocks]
    rows = [row for block in blocks if isinstance(block, Equations) for row in block.rows]
    sentences = [*(block for block in blocks if isinstance(block, Paragraph)), *(row.lead for row in rows)]
    formulas = [part.tex for sentence in sentences for part in sentence.parts if isinstance(part, Math)]
    formulas += [(row.left + row.right).tex for row in rows]
    bound = {index for tex in formulas for index in re.findall(r"\\(?:sum|prod)_\{?(\w)", tex)}
    bound |= {argument for tex in formulas for argument in re.findall(r"^\\(?:sigma|mathrm\{\w+\})\((\w)\) =", tex)}
    bound |= {size for tex in formulas for size in re.findall(r"\\mathbb\{R\}\^\{?(\w)", tex)}
    introduced = set().union(*map(subjects, formulas))
    return {symbol for tex in formulas for symbol in symbols(tex)} - introduced - bound - UNIVERSAL


@cache
def document(source, **options):
    model = Model(source) if "~" in source else Model.load(source)
    return model.documents(Options.read(options))[0]


@pytest.mark.parametrize(
    "source",
    [
        "ridge",
        "coin_beta",
        "least_squares",
        "tobit",
        "y ~ Categorical(softmax(W @ x)); W ~ Normal(m, s)",
        "y ~ VonMises(m, kappa)",
        *(
            pytest.param(source, marks=pytest.mark.slow)
            for source in (
                "elastic_net",
                "ordinal",
                "y ~ Categorical(p); x ~ MultivariateNormal(mu[y], Sigma)",
                "y ~ Categorical(p); x[j] ~ Bernoulli(theta[y, j])",
                "r ~ Normal(U[u] @ V[v], sigma); U ~ Normal(0, tau); V ~ Normal(0, tau)",
                "y ~ Dirichlet(exp(W @ x))",
                "beta",
                "quantile",
                "zero_inflated_poisson",
                "weibull_survival",
                "y ~ Censored(Gamma(k, exp(w @ x)), upper=limit); w ~ MultivariateNormal(m, S)",
                "y ~ Mixture(q, Normal(w @ x, s), Laplace(v @ z, b))",
            )
        ),
    ],
)
def test_every_symbol_is_introduced(source):
    assert undefined(document(source, sections="all")) == set()


def test_a_symbol_that_is_not_introduced_would_be_noticed():
    tobit = document("tobit", sections="all")

    def without(*words):
        def kept(block):
            parts = block.parts if isinstance(block, Paragraph) else ()
            return not any(word in part for word in words for part in parts if isinstance(part, str))

        sections = [replace(section, blocks=list(filter(kept, section.blocks))) for section in tobit.sections]
        return undefined(replace(tobit, sections=sections))

    assert r"\Phi" in without("standard normal distribution function")
    assert r"\sigma" in without("is known")
    assert "X" in without("whose rows are")
