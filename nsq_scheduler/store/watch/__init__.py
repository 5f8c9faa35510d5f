"""The SQL of watched tables: reading a user's database, and our marks of what has fired."""
