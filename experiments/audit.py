"""Every algorithm's bias ratio, and its rank on the shifted functions at equal evaluations."""

import numpy as np

import jaxopt_swarm as js
from jaxopt_swarm.study import statistics

from .common import Page, parser


def main() -> None:
    page = Page(parser("audit", __doc__).parse_args().out)
    audits = [js.audit(name) for name in js.algorithms.ALGORITHMS]
    ranks = statistics.friedman(np.array([audit.shifted for audit in audits]).T).mean_ranks
    rows = [
        [audits[i].algorithm, f"{audits[i].ratio:.2g}", audits[i].verdict, f"{ranks[i]:.1f}"] for i in np.argsort(ranks)
    ]
    page.add("Bias audit", ["algorithm", "ratio", "verdict", "mean rank when shifted"], rows)


if __name__ == "__main__":
    main()
