"""What pyproject.toml cannot say: the optional C extension, and that profiles/ ships inside the package."""

import sysconfig
from glob import glob

from setuptools import Extension, find_packages, setup

# One wheel serves every Python from 3.11 on, except free-threaded builds, which have no stable ABI.
stable_abi = not sysconfig.get_config_var("Py_GIL_DISABLED")

resample = Extension(
    "vidprep.media._resample",
    sources=sorted(glob("native/*.c")),
    depends=sorted(glob("native/*.h")),
    # Fused multiply-adds would make the floats differ from NumPy's, and from one CPU to another.
    extra_compile_args=["-std=c11", "-O3", "-ffp-contract=off", "-fvisibility=hidden"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if stable_abi else [],
    py_limited_api=stable_abi,
    optional=True,  # without a compiler, vidprep still installs, and resizes with Pillow
)
setup(
    packages=[*find_packages(include=["vidprep*"]), "vidprep.profiles", "vidprep.profiles.earlier"],
    package_dir={"vidprep.profiles": "profiles"},
    ext_modules=[resample],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if stable_abi else {},
)
