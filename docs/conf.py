"""Sphinx's settings for `make docs`. The source is the repository's root, so a link works there and on the site."""

import os

import jaxq

project = "jaxq"
release = jaxq.__version__

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_external_toc",
    "sphinx-mathjax-offline",
]
external_toc_path = "docs/contents.yml"
include_patterns = ["*.md", "docs/*.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build", "dist", "output"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only, so that a quoted argument can be pasted into code.

os.environ.pop("MPLBACKEND", None)  # With another backend than their own, the notebooks would show no plots.
nb_execution_mode = "force"
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_merge_streams = True
nb_output_stderr = "remove"  # progress bars

default_role = "literal"  # Docstrings mark code with single backticks.
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_param = False  # Arguments that share a description stay on one line.
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "jaxq"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
