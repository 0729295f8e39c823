"""This machine's processes, ports and programs. Nothing else starts or signals a process."""
