kind: shapes
