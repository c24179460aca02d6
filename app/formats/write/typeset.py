"""A script: typeset.py SOURCE TARGET FONT_FOLDER...

typst keeps what its last ten documents needed, which is gigabytes with pictures. A process of its own gives that back.
"""

import sys

import typst

if __name__ == "__main__":
    source, target, *folders = sys.argv[1:]
    typst.compile(source, target, font_paths=typst.Fonts(False, False, folders), pdf_tags=False)
