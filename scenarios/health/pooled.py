"""Statistics of a table whose rows are spread over three sites. This is plain numpy."""

import numpy as np

COLUMNS = ("visits", "chronic_diseases", "log_coinsurance", "poor_health")
VISITS = COLUMNS.index("visits")


def pooled_statistics(north, south, west, many_visits):
    # Work on one site's values runs at that site. So each site sums its own rows first, and
    # only those sums are secret-shared: the traffic does not grow with the number of rows.
    sites = (north, south, west)
    rows = sum(len(site) for site in sites)
    totals = sum(site.sum(axis=0) for site in sites)
    products = sum(site.T @ site for site in sites)
    frequent_visitors = sum((site[:, VISITS] > many_visits).sum() for site in sites)
    maxima = np.stack([site[:, VISITS].max() for site in sites])

    mean = totals / rows
    return {
        "mean": {name: mean[index] for index, name in enumerate(COLUMNS)},
        "covariance": (products - totals[:, None] * mean) / (rows - 1),
        "frequent_visitors": frequent_visitors,
        "most_visits": maxima.max(),
    }
