"""What the tutorials share: their command line, their text, and a place for their plots."""

import argparse
from pathlib import Path

TOM_SAWYER = Path(__file__).with_name("tom_sawyer.txt")


def command_line(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="a short run, with rough results")
    return parser


def text_file(path):
    """The contents of a file that the command line names."""
    try:
        return Path(path).expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {path} as UTF-8: {error}") from None


def plot_path(name):
    """Where to save a picture: in the folder `plots`, under the current one."""
    (path := Path("plots", name)).parent.mkdir(exist_ok=True)
    print(f"Saving {path}")
    return path
