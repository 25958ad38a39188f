"""What pyproject.toml cannot say: the optional C extension, and that profiles/ ships inside the package."""

from glob import glob

from setuptools import Extension, find_packages, setup

resample = Extension(
    "vidprep.media._resample",
    sources=sorted(glob("native/*.c")),
    depends=sorted(glob("native/*.h")),
    extra_compile_args=["-std=c11", "-O3", "-fvisibility=hidden"],
    py_limited_api=True,
    optional=True,  # without a compiler, vidprep still installs, and resizes with Pillow
)
setup(
    packages=[*find_packages(include=["vidprep*"]), "vidprep.profiles"],
    package_dir={"vidprep.profiles": "profiles"},
    ext_modules=[resample],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
