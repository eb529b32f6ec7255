import skunc

project = "skunc"
release = skunc.__version__
html_title = f"skunc {release}"
html_theme = "furo"
html_show_copyright = False
exclude_patterns = ["_build"]

extensions = [
    "sphinx.ext.autodoc",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "subsection_order": [f"../examples/{n}" for n in ("jobs", "concepts", "training")],
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
}
