"""What is asked and answered: options, sources, designs and solutions."""
