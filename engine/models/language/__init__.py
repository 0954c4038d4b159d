"""Language models in the style of GPT-2 and Llama, and how they generate text."""
