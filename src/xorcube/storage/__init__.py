"""How values reach the disk. It knows no estimator."""
