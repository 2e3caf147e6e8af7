"""Giant planets, and the archives that list them."""
