"""The code that runs only inside a component. Nothing else uses componentize-py's bindings."""
