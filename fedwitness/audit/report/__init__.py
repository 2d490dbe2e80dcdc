"""Evidence reports: `schema` is what one says, `document` how it is put, and `seal` who stands behind it."""
