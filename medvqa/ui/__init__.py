"""The web page, built on gr.Blocks. `demo.Demo` puts it together; the report needs no Gradio."""
