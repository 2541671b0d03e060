"""The SDK inside a component. Nothing else touches the bindings that componentize-py makes."""
