# Sourced by the other scripts, which then have $checkout and `enter_environment NAME PIP_ARGUMENT...`.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The checkout is installed in place, so without bytecode every worker would compile it again.
unset PYTHONDONTWRITEBYTECODE

# Makes a virtual environment in the checkout, installs into it if anything changed, and puts it on PATH.
enter_environment() {
    local folder="$checkout/$1" python="${PYTHON:-python3}" sources wanted
    shift
    if [ ! -x "$folder/bin/pip" ]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "vidprep needs Python 3.11 or later; name one with PYTHON=python3.12" >&2
            exit 1
        fi
        "$python" -m venv "$folder"
    fi
    # An editable install compiles native/ in place. Only the latest sources count, as only one build is kept.
    sources=$(cat "$checkout"/{pyproject.toml,setup.py} "$checkout"/native/*.[ch] | cksum)
    grep -qsF -- " $sources" "$folder/installed" || : >"$folder/installed"
    wanted="$* $sources"
    if ! grep -qsxF -- "$wanted" "$folder/installed"; then
        echo "Installing into $folder" >&2
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
        echo "$wanted" >>"$folder/installed"
    fi
    export PATH="$folder/bin:$PATH"
}

# The S3 server for tests and benchmarks, from conda-forge. 4.18 holds back writes for 15 seconds at each start.
export PATH="$checkout/.seaweedfs/bin:$PATH"
install_seaweedfs() {
    if command -v weed >/dev/null; then
        return
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$checkout/.seaweedfs" --channel conda-forge seaweedfs=4.09 >&2
    else
        echo "Neither SeaweedFS nor micromamba is on PATH, so moto's server stands in for S3" >&2
    fi
}

# Prints a Python of 3.12 or later, which gets a newer PyAV than 3.11 can.
newer_python() {
    local each
    for each in python3 python3.1{2..4} "$(pyenv root 2>/dev/null)"/versions/3.1[2-4]*/bin/python; do
        if "$each" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
            echo "$each"
            return
        fi
    done
    return 1
}

# The readers that vidprep is measured and tested against.
enter_peer_environment() {
    if ! command -v ffprobe >/dev/null; then
        echo "TorchCodec needs FFmpeg's shared libraries, and the benchmark needs ffprobe; install ffmpeg" >&2
        exit 1
    fi
    enter_environment .venv-peers --editable "$checkout" torch==2.14.1 torchvision==0.29.1 'torchcodec==1.0.*' \
        decord==0.6.0 opencv-python-headless 'fsspec[http]' pandas pyarrow pytest ray s3fs \
        transformers==5.27.1 datasets==5.2.0 qwen-vl-utils==0.0.14 qwen-omni-utils==0.0.9 \
        spdl-io==0.8.0 video-reader-rs==0.4.1 # its wheels from 0.4.2 to 0.4.5 do not find their own libsharpyuv
}

# LeRobot needs Python 3.12. pip resolves the two together, so a conflict between their pins fails here.
enter_lerobot_environment() {
    local PYTHON
    PYTHON=$(newer_python) || { echo "LeRobot needs Python 3.12 or later; put python3.12 on PATH" >&2 && exit 1; }
    enter_environment .venv-lerobot 'lerobot[dataset,accelerate-dep]==0.7.1' --editable "$checkout" pytest transformers
}
