"""Points cgemm's NVRTC finder at the emulator's compiler, in every process, once cgemm imports the finder."""

import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader


class Loader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.preferred_nvrtc = module.nvrtc_12 = module.nvrtc_13 = lambda: os.environ["EMULATOR_NVRTC"]


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "cgemm._machine.locate":
            return None
        spec = PathFinder.find_spec(name, path, target)
        spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)
