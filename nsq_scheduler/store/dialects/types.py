"""Column types. Names and texts are bytes, so that they compare exactly."""

from sqlalchemy import VARBINARY, BigInteger, Integer, LargeBinary
from sqlalchemy.dialects.mysql import LONGBLOB

Name = LargeBinary().with_variant(VARBINARY(800), "mysql")
RowKey = LargeBinary().with_variant(VARBINARY(2500), "mysql")
Text = LargeBinary().with_variant(VARBINARY(4000), "mysql")
Record = LargeBinary().with_variant(LONGBLOB(), "mysql")
Serial = BigInteger().with_variant(Integer(), "sqlite")
