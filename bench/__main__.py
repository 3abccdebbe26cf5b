"""Times the Adult linear audit against G."""

from .measure import machine, measure_g, run_audit

g = measure_g()
report = run_audit("adult-linear")
print(machine())
print(
    f"G = {g:.1f} s; adult-linear: {report['seconds']:.1f} s = {report['seconds'] / g:.2f} G, "
    f"{report['peak_bytes'] / 1e9:.2f} GB, {report['cost']['bytes_to_ml'] / 1e6:.0f} MB to ML"
)
