"""Embeds a corpus on a local Dask cluster. Each worker gets a pickle of the session, and loads the model from it."""

import itertools

import numpy as np
from dask.distributed import Client

import kernelry
from search import SENTENCES, embed, fetch


def main() -> None:
    model, tokenizer = fetch()
    corpus = [" ".join(three) for three in itertools.permutations(SENTENCES, 3)]
    batches = [corpus[first : first + 10] for first in range(0, len(corpus), 10)]
    # The pickle holds the path, which every worker must be able to read. If they share no disk, load from bytes.
    session = kernelry.InferenceSession(model, kernelry.Device("cpu", threads=1))
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        shared = client.scatter([session, tokenizer], broadcast=True, hash=False)
        vectors = np.concatenate(client.gather([client.submit(embed, *shared, batch) for batch in batches]))
    difference = np.abs(vectors - embed(session, tokenizer, corpus)).max()
    print(f"Embedded {len(vectors)} texts in {vectors.shape[1]} dimensions, within {difference:.0e} of one process.")


if __name__ == "__main__":
    main()
