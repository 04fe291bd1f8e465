"""The web page, on Gradio. It needs the extra `serve`."""
