"""Tables, figures and the HTML report, made from saved results."""
