"""The formats of model checkers: DRN and UMB."""
