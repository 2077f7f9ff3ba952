import trams

project = "trams"
version = release = trams.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
_OF_SKLEARN = "set_fit_request, set_predict_request, set_score_request"
autodoc_default_options = {"members": True, "undoc-members": True, "exclude-members": _OF_SKLEARN}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_theme = "furo"
html_title = f"trams {version}"
html_show_copyright = False
