Polish=Repair=None
