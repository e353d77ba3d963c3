"""The geometry RRAE of the `fast` and `paper` recipes beside RRAEsTorch."""

import multiprocessing

import numpy as np
import peers
from harness import version, warm

import rrae_gpu as rg

FEW, MANY = 20, 120  # the difference of two runs leaves out set-up


def measure(device):
    import torch

    from rrae_gpu.models.fast import FastRRAE
    from rrae_gpu.models.paper import STEPS, PaperRRAE
    from rrae_gpu.models.samples import Samples
    from rrae_gpu.models.training import Monitor

    volumes = np.linspace(0.1, 0.9, 100)
    designs = torch.tensor(rg.optimize(None, volumes, device=device).density, dtype=torch.float32, device=device)
    parameters = designs.new_tensor(volumes[:, None])

    def seconds(recipe, steps):
        def learn():
            rrae = FastRRAE((80, 80), 2, True, len(designs)) if recipe == "fast" else PaperRRAE((80, 80), 2, True)
            rrae.to(device).learn("geometry", Samples.of(designs), parameters, steps, 0, Monitor())

        return warm(learn, 1, device)[1]

    def ms_per_step(timer):
        return 1000 * (timer(MANY) - timer(FEW)) / (MANY - FEW)

    figures = {"fast_seconds": seconds("fast", None), "paper_ms_per_step": ms_per_step(lambda n: seconds("paper", n))}
    if version("RRAEsTorch"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:  # free of our allocator settings

            def theirs(steps):
                return pool.apply(peers.rraes_torch_seconds, (designs.cpu().numpy(), steps, device))

            theirs(FEW)
            figures["rraes_torch_ms_per_step"] = ms_per_step(theirs)
        figures["rraes_torch_steps_in_fast_time"] = 1000 * figures["fast_seconds"] / figures["rraes_torch_ms_per_step"]
    return figures | {"paper_steps": STEPS}
